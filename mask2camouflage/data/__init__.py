"""Finding, checking and registering data sets, and feeding them to the trainer."""
