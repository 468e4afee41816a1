"""Measurement and rating of coupons."""
