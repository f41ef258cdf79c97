"""A hard stretch of use, with outages, against the real server and a real Orthanc."""
