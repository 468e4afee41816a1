"""The library of reference coupons."""
