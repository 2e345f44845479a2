"""`camoseg doctor`. It must work on a broken install, so each library is imported only inside its own check."""
