"""The commands. Errors become messages and exit codes here."""
