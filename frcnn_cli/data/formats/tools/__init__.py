"""What labelling tools save: shapes, which become boxes and masks in one way for all."""
