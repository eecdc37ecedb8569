"""The only importer of Ray: it moves the roles into processes of their own."""
