"""What people see. Names and values from their data are never read as markup."""
