"""Tuning runs, judge versions and studies, kept in MLflow. The command line is their interface."""
