# find_package(opgauge CONFIG) gives the target opgauge::headers, and the functions
# opgauge_add_packages and opgauge_add_test. See docs/testing.md.
#
# Nothing here runs opgauge or Python while a project is configured or built. So for a machine
# without Python, copy the folders `opgauge path cmake` and `opgauge path include` side by side into
# your tree, and give the first to find_package after PATHS. A version, as in
# find_package(opgauge 0.1 CONFIG), asks for that one or a later one.
#
# The opgauge command is looked for beside this file and then on PATH; OPGAUGE_EXECUTABLE chooses
# another. Both functions run it in the current source folder, so relative paths start there. Their
# tests have the label opgauge, so `ctest -LE opgauge` leaves them out.

if(CMAKE_VERSION VERSION_LESS 3.16)
  set(opgauge_FOUND FALSE)
  set(opgauge_NOT_FOUND_MESSAGE "opgauge needs CMake 3.16 or later")
  return()
endif()
cmake_policy(PUSH)
cmake_policy(VERSION 3.16...3.25)

if(NOT TARGET opgauge::headers)
  get_filename_component(_opgauge_include "${CMAKE_CURRENT_LIST_DIR}/../include" ABSOLUTE)
  add_library(opgauge::headers INTERFACE IMPORTED)
  set_target_properties(opgauge::headers PROPERTIES
    INTERFACE_INCLUDE_DIRECTORIES "${_opgauge_include}")
  unset(_opgauge_include)
endif()

# First the command that was installed with this file: in an environment, or by a checkout's
# `make install`. It runs on the host, even in a cross build.
foreach(_opgauge_layout "/share/opgauge/cmake$;/bin" "/lib[^/]*/python[^/]*/site-packages/.*;/bin"
                        "/src/opgauge/exporting/cmake$;/.venv/bin")
  string(REGEX REPLACE ${_opgauge_layout} _opgauge_bin "${CMAKE_CURRENT_LIST_DIR}")
  find_program(OPGAUGE_EXECUTABLE opgauge PATHS "${_opgauge_bin}"
    NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH DOC "The opgauge command")
endforeach()
unset(_opgauge_bin)
find_program(OPGAUGE_EXECUTABLE opgauge NO_CMAKE_FIND_ROOT_PATH DOC "The opgauge command")

# An argument that holds a ; would be split each time that its list is used. So that is spelled as
# a generator expression, which becomes a ; only in the command itself.
function(_opgauge_keep_semicolons)
  foreach(keyword ${ARGN})
    if(DEFINED arg_${keyword})
      string(REPLACE "\\;" "$<SEMICOLON>" kept "${arg_${keyword}}")
      set(arg_${keyword} "${kept}" PARENT_SCOPE)
    endif()
  endforeach()
endfunction()

# Sets `opgauge`, and `words` to the options for those keywords in ARGN that were given. Each is
# one word, --cases=odd?, which a makefile's shell finds no file for.
macro(_opgauge_begin function)
  if(arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "${function}: unknown arguments: ${arg_UNPARSED_ARGUMENTS}")
  elseif(arg_KEYWORDS_MISSING_VALUES)
    message(FATAL_ERROR "${function}: no value for ${arg_KEYWORDS_MISSING_VALUES}")
  endif()
  set(opgauge "${OPGAUGE_EXECUTABLE}")
  if(NOT OPGAUGE_EXECUTABLE)
    message(STATUS "${function}: opgauge was not found. The build works without it; to record "
                   "and test, have it on PATH or set OPGAUGE_EXECUTABLE.")
    set(opgauge opgauge)
  endif()
  _opgauge_keep_semicolons(PACKAGES COMMAND OPTIONS ${ARGN})
  set(words)
  foreach(keyword ${ARGN})
    string(TOLOWER "${keyword}" option)
    foreach(value IN LISTS arg_${keyword})
      list(APPEND words "--${option}=${value}")
    endforeach()
  endforeach()
endmacro()

# opgauge_add_packages(<target> [OPS ...] [SCHEMES ...] [DTYPES ...] [CASES ...] [FROM ...] [SUITE]
#                      [OPTIONS ...])
#
# Adds a target, not part of ALL, that records into opgauge/<target> in the current build folder. It
# is also a ctest fixture, which runs before the tests that use the packages and does nothing if
# they are up to date. The keywords are the options of `opgauge record`, and the default is
# everything. OPTIONS passes any others, such as --jobs 2.
function(opgauge_add_packages target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "SUITE" "" "OPS;SCHEMES;DTYPES;CASES;FROM;OPTIONS")
  _opgauge_begin(opgauge_add_packages OPS SCHEMES DTYPES CASES FROM)
  if(arg_SUITE)
    list(APPEND words --suite)
  endif()

  # The packages of an earlier selection would be checked too, or stop a narrower one.
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/opgauge/${target}")
  if(NOT "${words}" STREQUAL "${_OPGAUGE_SELECTION_${target}}")
    file(REMOVE_RECURSE "${folder}")
    set(_OPGAUGE_SELECTION_${target} "${words}" CACHE INTERNAL "")
  endif()

  set(record "${opgauge}" record --out "${folder}" ${words} ${arg_OPTIONS})
  set(place WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}")
  add_custom_target(${target} COMMAND ${record} ${place} VERBATIM USES_TERMINAL
    COMMENT "Recording opgauge's packages")
  set_target_properties(${target} PROPERTIES OPGAUGE_FOLDER "${folder}")
  add_test(NAME ${target} COMMAND ${record} ${place})
  set_tests_properties(${target} PROPERTIES FIXTURES_SETUP opgauge_${target} LABELS opgauge)
endfunction()

# opgauge_add_test(<name> PACKAGES <target or path>... COMMAND <target or program> [<argument>...]
#                  [METHODS ...] [ARITHMETIC <name or file>] [ALLOW ...] [EXPECT <file>]
#                  [TIMEOUT <s>] [STRICT] [HOSTILE] [OPTIONS ...])
#
# Adds a test that runs `opgauge check --command`. PACKAGES are targets of opgauge_add_packages, or
# paths of packages and of folders of them. The other keywords are the options of `opgauge check`,
# and OPTIONS passes any others, such as --html report.html.
function(opgauge_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg
    "STRICT;HOSTILE" "ARITHMETIC;EXPECT;TIMEOUT" "PACKAGES;COMMAND;METHODS;ALLOW;OPTIONS")
  foreach(keyword ARITHMETIC EXPECT)  # these are no lists, so their ; have not been escaped
    string(REPLACE ";" "$<SEMICOLON>" arg_${keyword} "${arg_${keyword}}")
  endforeach()
  _opgauge_begin(opgauge_add_test METHODS ARITHMETIC ALLOW EXPECT TIMEOUT)
  if(NOT DEFINED arg_PACKAGES OR NOT DEFINED arg_COMMAND)
    message(FATAL_ERROR "opgauge_add_test: give PACKAGES and COMMAND")
  endif()
  if(arg_STRICT)
    list(APPEND words --strict)
  endif()
  if(arg_HOSTILE)
    list(APPEND words --hostile)
  endif()

  set(paths)
  set(fixtures)
  foreach(packages IN LISTS arg_PACKAGES)
    if(TARGET "${packages}")
      list(APPEND fixtures opgauge_${packages})
      get_target_property(folder ${packages} OPGAUGE_FOLDER)
      if(NOT folder)
        message(FATAL_ERROR "opgauge_add_test: ${packages} is not from opgauge_add_packages")
      endif()
      list(APPEND paths "${folder}")
    else()
      list(APPEND paths "${packages}")
    endif()
  endforeach()

  list(GET arg_COMMAND 0 program)
  if(TARGET "${program}")
    get_target_property(emulator ${program} CROSSCOMPILING_EMULATOR)
    list(REMOVE_AT arg_COMMAND 0)
    list(PREPEND arg_COMMAND "$<TARGET_FILE:${program}>")
    if(CMAKE_CROSSCOMPILING AND emulator)
      list(PREPEND arg_COMMAND ${emulator})
    endif()
  endif()
  set(command)
  foreach(word IN LISTS arg_COMMAND)
    string(REGEX REPLACE "([\"\\\\])" "\\\\\\1" word "${word}")
    string(APPEND command " \"${word}\"")
  endforeach()
  string(STRIP "${command}" command)

  add_test(NAME ${name}
    COMMAND "${opgauge}" check ${paths} --command "${command}" ${words} ${arg_OPTIONS}
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}")
  set_tests_properties(${name} PROPERTIES FIXTURES_REQUIRED "${fixtures}" LABELS opgauge)
endfunction()

cmake_policy(POP)
