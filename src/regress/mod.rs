//! Baselines, and the judging of later pings against them.
