"""Reading, resampling, analysing and writing audio."""
