"""Tables of patient data, as people save them from a spreadsheet."""
