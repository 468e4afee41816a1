"""Detection and extraction of coupons."""
