"""One module for each subcommand, and the demo. Each imports its work only when it runs."""
