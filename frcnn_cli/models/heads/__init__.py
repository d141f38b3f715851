"""What reads the feature maps: the RPN, the RoI heads, and their losses."""
