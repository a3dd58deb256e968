# Defines the targets pprof-deck::shared and pprof-deck::static.
if(TARGET pprof-deck::shared)
  return()
endif()
get_filename_component(_pprof_deck_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

add_library(pprof-deck::shared SHARED IMPORTED)
set_target_properties(pprof-deck::shared PROPERTIES
  IMPORTED_LOCATION "${_pprof_deck_prefix}/lib/@SHARED@"
  INTERFACE_INCLUDE_DIRECTORIES "${_pprof_deck_prefix}/include")

add_library(pprof-deck::static STATIC IMPORTED)
set_target_properties(pprof-deck::static PROPERTIES
  IMPORTED_LOCATION "${_pprof_deck_prefix}/lib/libpprof_deck_capi.a"
  INTERFACE_INCLUDE_DIRECTORIES "${_pprof_deck_prefix}/include")
target_link_libraries(pprof-deck::static INTERFACE @SYSTEM_LIBRARIES@)
unset(_pprof_deck_prefix)
