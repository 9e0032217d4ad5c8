"""One reader per format, each turning files into the records of `berm.fleet.records`."""
