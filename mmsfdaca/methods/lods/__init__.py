"""LODS (Li et al., 2022): learning to overlook the target's style."""
