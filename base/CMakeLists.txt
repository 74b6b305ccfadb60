target_sources(doppio PRIVATE error.cc file_policy.cc files.cc log.cc plugin.cc text.cc)
