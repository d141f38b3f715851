"""What turns a backbone's maps into those that the heads read."""
