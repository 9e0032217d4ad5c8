"""moto's server, run as a script, without one rule that makes real configurations fail on a race.

moto refuses an object lock configuration once the bucket holds an object. Modules create the two concurrently.
"""

from moto import server
from moto.s3.exceptions import BucketNeedsToBeNew
from moto.s3.models import S3Backend

put_on_empty_bucket = S3Backend.put_object_lock_configuration


def put_object_lock_configuration(self, bucket_name, lock_enabled, mode=None, days=None, years=None):
    try:
        put_on_empty_bucket(self, bucket_name, lock_enabled, mode, days, years)
    except BucketNeedsToBeNew:
        bucket = self.get_bucket(bucket_name)
        bucket.object_lock_enabled = bucket.object_lock_enabled or lock_enabled
        bucket.default_lock_mode, bucket.default_lock_days, bucket.default_lock_years = mode, days, years


if __name__ == "__main__":
    S3Backend.put_object_lock_configuration = put_object_lock_configuration
    server.main()
