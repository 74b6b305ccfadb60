target_sources(doppio PRIVATE error.cc files.cc log.cc text.cc)
