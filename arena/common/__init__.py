"""What every folder needs: settings from flags and YAML, child processes, and importing a user's code.
It offers nothing to scripts."""
