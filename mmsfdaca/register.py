"""Importing this module registers every component with MMDetection."""
