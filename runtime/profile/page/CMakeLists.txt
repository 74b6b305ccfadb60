# The page of a profile becomes one string literal, with its style and its scripts inside.
foreach(part page.html page.css drawing.js charts.js graph.js page.js)
  string(MAKE_C_IDENTIFIER ${part} variable)
  file(READ ${part} ${variable})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${part})
endforeach()
string(CONFIGURE "${page_html}" page @ONLY)
file(CONFIGURE OUTPUT ${DOPPIO_GENERATED_DIR}/doppio/runtime/profile/page.inc
     CONTENT "R\"page(@page@)page\"" @ONLY)
