# Lets pip build OpenCV for a free-threaded Python, which has no wheel. See docs/guide/installing.md.
set(PYTHON3_LIMITED_API OFF CACHE BOOL "Its setup.py asks for the stable ABI" FORCE)
set(BUILD_LIST imgcodecs,python3 CACHE STRING "With what they depend on, all that we use")
set(WITH_IPP OFF CACHE BOOL "It would be downloaded during the build")
set(ENABLE_PRECOMPILED_HEADERS ON CACHE BOOL "")
# Its wheel must hold these, but only a build of every module generates them.
foreach(name py.typed typing/__init__.py)
  install(CODE "file(WRITE \"\${CMAKE_INSTALL_PREFIX}/python/cv2/${name}\" \"\")")
endforeach()

if(FOR_TESTS) # Quick to compile and slow to run, with only JPEG and PNG.
  set(CMAKE_C_FLAGS_RELEASE -O0 CACHE STRING "" FORCE)
  set(CMAKE_CXX_FLAGS_RELEASE -O0 CACHE STRING "" FORCE)
  set(CPU_DISPATCH "" CACHE STRING "")
  foreach(part AVIF EIGEN HARFBUZZ ITT JASPER LAPACK OPENCL OPENEXR OPENJPEG PROTOBUF TIFF WEBP)
    set(WITH_${part} OFF CACHE BOOL "")
  endforeach()
endif()
