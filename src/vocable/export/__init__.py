"""The model in the forms that other engines take."""
