"""The ECG branch's pages, and its tables in `wardflow check`."""
