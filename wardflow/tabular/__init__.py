"""The one reader of tables, dates, numbers and yes or no."""
