## Each factor's accuracy over the splits and under shuffles, and its adjusted p ----

given <- saved$factors
compare("the summary of the factors", list(
  given$names, accuracy_sd = apply(given$accuracy, 2, sd, na.rm = TRUE), chance = colMeans(given$shuffled, na.rm = TRUE),
  accuracy = colSums(given$right * given$times_tested, na.rm = TRUE) / sum(given$times_tested),
  p = given$p, p_adjusted = p.adjust(given$p, "holm")
), "summary")
