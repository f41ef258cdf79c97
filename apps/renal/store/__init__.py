"""The datastore: scans from a folder or an archive, and every version of their labels."""
