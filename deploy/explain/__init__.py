"""Why is it hidden? A model's attribute shares for one photo, or their mean and spread over many."""
