"""From a table as it comes to one number a cell."""
