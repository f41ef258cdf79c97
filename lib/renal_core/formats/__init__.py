"""Reading and writing scans and labels."""
