include(CMakePackageConfigHelpers)

set(library_folders $ORIGIN)
foreach(library ${ONNXRUNTIME_LIBRARY} ${TENSORRT_LIBRARY} ${CUDA_cudart_LIBRARY} ${LIBZIP_LIBRARY})
    cmake_path(GET library PARENT_PATH folder)
    if(NOT folder STREQUAL "${WORDEPTH_INSTALL_LIBRARIES_FROM}/lib" AND
            NOT folder IN_LIST CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES)
        list(APPEND library_folders ${folder})
    endif()
endforeach()
list(REMOVE_DUPLICATES library_folders)
set_target_properties(wordepth PROPERTIES INSTALL_RPATH "${library_folders}")

install(TARGETS wordepth EXPORT wordepth LIBRARY DESTINATION lib)
install(DIRECTORY include/ DESTINATION include)
# The ready bundle, unless this folder has been taken out of the checkout.
install(DIRECTORY ../wordepth_runtime/indoor DESTINATION share/wordepth OPTIONAL)

# A conda build of ONNX Runtime needs the libstdc++ beside it, which may be newer than the compiler's. A program has to
# link that one first, or it would load the system's.
cmake_path(REPLACE_FILENAME ONNXRUNTIME_LIBRARY libstdc++.so OUTPUT_VARIABLE libstdcxx)
if(EXISTS ${libstdcxx})
    set(installed ${libstdcxx})
    if(libstdcxx STREQUAL "${WORDEPTH_INSTALL_LIBRARIES_FROM}/lib/libstdc++.so")
        set(installed $<INSTALL_PREFIX>/lib/libstdc++.so)
    endif()
    target_link_libraries(wordepth INTERFACE $<BUILD_INTERFACE:${libstdcxx}> $<INSTALL_INTERFACE:${installed}>)
    target_link_libraries(wordepth_dependencies INTERFACE ${libstdcxx})
endif()

if(WORDEPTH_INSTALL_LIBRARIES_FROM)
    set(from "${WORDEPTH_INSTALL_LIBRARIES_FROM}/lib")
    install(CODE "set(from [[${from}]])")
    install(CODE [[
        file(GET_RUNTIME_DEPENDENCIES LIBRARIES "$<TARGET_FILE:wordepth>" RESOLVED_DEPENDENCIES_VAR libraries
            UNRESOLVED_DEPENDENCIES_VAR elsewhere CONFLICTING_DEPENDENCIES_PREFIX twice)
        foreach(name ${twice_FILENAMES})
            list(APPEND libraries ${twice_${name}})
        endforeach()
        foreach(library ${libraries} ${from}/libstdc++.so)
            cmake_path(IS_PREFIX from "${library}" NORMALIZE is_ours)
            if(is_ours)
                file(INSTALL "${library}" DESTINATION "${CMAKE_INSTALL_PREFIX}/lib" FOLLOW_SYMLINK_CHAIN)
            endif()
        endforeach()
    ]])
endif()

install(EXPORT wordepth NAMESPACE wordepth:: FILE wordepth-config.cmake DESTINATION lib/cmake/wordepth)
write_basic_package_version_file(wordepth-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/wordepth-config-version.cmake DESTINATION lib/cmake/wordepth)
