target_sources(doppio PRIVATE
  error.cc file_policy.cc files.cc log.cc plugin.cc robust_mutex.cc safepoint.cc text.cc)
