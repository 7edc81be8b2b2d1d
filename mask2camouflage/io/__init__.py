"""Files: photos, video, run-length masks, weights, and writing safely."""
