"""The rules for what in a folder is data. `listing` applies them."""
