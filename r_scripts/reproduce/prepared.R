## The values as they were tested, and their detection limits ----

values <- saved$prepared$values
limits <- saved$prepared$limits
features <- saved$prepared$features
