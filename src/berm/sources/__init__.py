"""The formats that Berm reads. Each turns files into the declarations of `berm.model`."""
