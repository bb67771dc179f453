PYTHON_VERSION := $(shell cat .python-version)
BIN := .venv/bin

.PHONY: demo test test-slow lint weights ready cpp cpp-tests cpp-lint cpp-bench stream-server

demo: .venv/.demo
	$(BIN)/wordepth-export --out build/demo/bundle
	$(BIN)/python examples/demo.py build/demo/bundle build/demo/demo.jpg

test: .venv/.dev
	$(BIN)/pytest --numprocesses 2 --dist loadfile

test-slow: .venv/.dev
	$(BIN)/pytest -m slow

ROBOT_PACKAGES := wordepth_runtime wordepth_ros $(addprefix wordepth.,calibrate data media predict scoring)
# NumPy's present stubs lose some overloads when they are read as 3.10.
AS_ON_A_ROBOT := --python-version 3.10 --disable-error-code call-overload --disable-error-code operator

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy $(AS_ON_A_ROBOT) $(addprefix -p ,$(ROBOT_PACKAGES))
	$(BIN)/lint-imports --no-cache

RENDER = $(BIN)/wordepth render --textures "$(PICTURES)/textures"
TRAIN = $(BIN)/wordepth train --data "$(DATA)" --views runs/rooms

# docs/model-card.md lists the pictures. The first step is the checkpoint of release 0.1.0.
weights: .venv/.dev
	$(if $(and $(DATA),$(PICTURES)),,$(error Name both folders: make weights DATA=path/to/nyu PICTURES=path/to/pictures))
	mkdir -p runs && git show 28d947e:wordepth/weights/indoor.safetensors > runs/start.safetensors
	$(BIN)/wordepth render --out runs/moved --move "$(DATA)" --views 5
	$(RENDER) --out runs/rooms --rooms 157 --pictures "$(DATA)/train"
	$(TRAIN) --views runs/moved --out runs/robot --preset robot --init runs/start.safetensors
	$(RENDER) --out runs/rooms --rooms 400 --pictures "$(DATA)/train"
	$(RENDER) --out runs/more-rooms --rooms 360 --pictures "$(PICTURES)/photos" --seed 1
	$(TRAIN) --views runs/more-rooms --views runs/moved --out runs/robot-polish --preset robot-polish \
		--init runs/robot/last.safetensors --outdoors "$(PICTURES)/photos/outdoors" --indoors "$(PICTURES)/photos/indoors"
	$(BIN)/python -m wordepth.training.ship runs/robot-polish/last.safetensors 1.03

ready: .venv/.demo
	$(BIN)/python -m wordepth_export.ready

# An environment of another Python is set aside, since it may hold more than we put there.
ifeq ($(filter $(PYTHON_VERSION).%,$(shell $(BIN)/python --version 2>/dev/null)),)
.PHONY: .venv/pyvenv.cfg
endif
.venv/pyvenv.cfg:
	@python=$$(scripts/find-python $(PYTHON_VERSION)) && \
	if [ -e .venv ]; then mv .venv .venv.old-$$$$ && echo "Moved .venv, which has no Python $(PYTHON_VERSION), to .venv.old-$$$$"; fi && \
	echo "Making .venv with $$python" && "$$python" -m venv .venv

.venv/.demo: setup.cfg setup.py .venv/pyvenv.cfg
	$(BIN)/python -m pip install --editable ".[cpu,train]"
	touch $@

.venv/.dev: setup.cfg setup.py .venv/pyvenv.cfg
	$(BIN)/python -m pip install --editable ".[cpu,train,render,show,dev]"
	touch $@ .venv/.demo

# The C++ library: docs/cpp.md. With ONNXRUNTIME set, its other libraries are the system's; otherwise all are conda-forge's.
JOBS ?= $(shell nproc)
TENSORRT ?= OFF
WERROR ?= OFF
CONDA_LIBRARIES := 'onnxruntime-cpp>=1.20=*cpu*' icu libzip nlohmann_json openssl
CPP_SOURCES = $(shell find runtime/cpp tests/cpp -name '*.[ch]pp')
ifdef ONNXRUNTIME
CPP_DEPENDENCIES :=
CPP_FLAGS := -DONNXRUNTIME_ROOT="$(abspath $(ONNXRUNTIME))"
else
CPP_DEPENDENCIES := build/cpp-libraries/.installed
CPP_FLAGS := -DCMAKE_PREFIX_PATH="$(CURDIR)/build/cpp-libraries"
CPP_FLAGS += -DWORDEPTH_INSTALL_LIBRARIES_FROM="$(CURDIR)/build/cpp-libraries"
endif

# $(call cmake_build,FOLDER,FLAGS). CMake remembers where it found each library, so every build configures afresh.
define cmake_build
	rm -f $(1)/CMakeCache.txt
	cmake -S runtime/cpp -B $(1) -DWORDEPTH_TENSORRT=$(TENSORRT) -DWORDEPTH_WERROR=$(WERROR) $(CPP_FLAGS) $(2) $(CMAKE_FLAGS)
	MAKEFLAGS=--no-print-directory cmake --build $(1) --parallel $(JOBS)
endef

# $(call conda_create,PACKAGES,THE OTHER WAY)
define conda_create
	@command -v micromamba >/dev/null || { echo "This needs micromamba on the PATH, to fetch from conda-forge. $(2)"; exit 1; } >&2
	micromamba create --yes --quiet --prefix "$(CURDIR)/$(@D)" --override-channels --channel conda-forge $(1)
	touch $@
endef

cpp: $(CPP_DEPENDENCIES)
	$(call cmake_build,build/cpp,-DWORDEPTH_TOOLS=ON)
	rm -rf build/prefix
	cmake --install build/cpp --prefix "$(CURDIR)/build/prefix"

cpp-tests: WERROR := ON
cpp-tests: cpp build/opencv/.installed
	$(call cmake_build,build/cpp-tests,-DWORDEPTH_TESTS=ON -DCMAKE_BUILD_TYPE=None)

cpp-lint: build/clang-format/.installed
	build/clang-format/bin/clang-format --dry-run --Werror $(CPP_SOURCES)

cpp-bench: cpp .venv/.demo
	$(if $(BUNDLE),,$(error Name the bundle: make cpp-bench BUNDLE=path/to/bundle))
	$(BIN)/python -m wordepth_bench.features "$(BUNDLE)" --cpp build/cpp/time_frames $(BENCH_FLAGS)

build/cpp-libraries/.installed:
	$(call conda_create,$(CONDA_LIBRARIES),Or use your own libraries: make cpp ONNXRUNTIME=folder (see docs/cpp.md).)

build/opencv/.installed:
	$(call conda_create,'libopencv=*=headless*',The tests build the example against its OpenCV.)

stream-server: build/mediamtx/.installed

build/mediamtx/.installed:
	$(call conda_create,mediamtx,Or put MediaMTX on the PATH: the tests of live cameras serve RTSP with it.)

build/clang-format/.installed:
	$(call conda_create,clang-format=22,Or run clang-format 22 yourself.)
