target_sources(doppio PRIVATE error.cc file_policy.cc files.cc log.cc plugin.cc text.cc)
target_sources(doppio PRIVATE robust_mutex.cc safepoint.cc)
