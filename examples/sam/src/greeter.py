import os


def handle(event, context):
    return f"{os.environ['GREETING']}, {event['name']}"
