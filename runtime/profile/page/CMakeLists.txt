# The page of a profile becomes one string literal, with its style and its scripts inside.
# The scripts share one scope. Only the last runs anything.
set(scripts
    drawing.js table.js bars.js labels.js plot.js
    scopes.js layout.js
    summary.js comparison.js charts.js blocks.js graph.js operators.js findings.js sweep.js
    page.js)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page.html page.css ${scripts})
file(READ page.html page_html)
file(READ page.css page_css)
foreach(script ${scripts})
  file(READ ${script} source)
  string(APPEND page_js "${source}\n")
endforeach()
string(CONFIGURE "${page_html}" page @ONLY)
file(CONFIGURE OUTPUT ${DOPPIO_GENERATED_DIR}/doppio/runtime/profile/page.inc
     CONTENT "R\"page(@page@)page\"" @ONLY)
