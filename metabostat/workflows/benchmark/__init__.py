"""Which method and preparation do best over several studies?"""
