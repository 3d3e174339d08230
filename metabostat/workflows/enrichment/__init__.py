"""Which sets of compounds change more than the rest?"""
