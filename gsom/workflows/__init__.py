"""From file to file: what the commands do, with no flag and no message of their own."""
