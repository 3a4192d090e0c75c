"""`fslkit grade`: from a download of the students' work to a table of marks. Start at table.py."""
