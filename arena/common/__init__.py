"""What every folder needs: reading YAML and typed values, child processes, and importing a user's code.
It offers nothing to scripts."""
