PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed

AS_ROOT := $(if $(filter 0,$(shell id -u)),,sudo)
LABEL := .venv/.label
ORTHANC := .venv/orthanc/usr/sbin/Orthanc

.PHONY: programs demo label test test-slow bench

demo: $(READY)
	$(BIN)/python -m monai.bundle run training --config_file bundles/tavit/configs/train.json

label: $(LABEL)

test: $(LABEL) programs $(ORTHANC)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile

# One test compares with dcurves. That runs on Python 3.14 but does not say so, and only uv installs it there.
test-slow: $(LABEL) programs $(ORTHANC)
	$(BIN)/uv pip install --quiet --python $(BIN)/python --constraint constraints.txt dcurves
	@Rscript -e 'library(pROC)' >/dev/null 2>&1 || \
	{ $(AS_ROOT) apt-get update -qq && $(AS_ROOT) apt-get install -y -qq --no-install-recommends r-cran-proc; } || \
	{ echo "Install R and its package pROC, then run this again."; exit 1; }
	$(BIN)/pytest -m slow

bench: $(LABEL) $(ORTHANC)
	set -e; for name in crop large_crop clicks index attention epochs grading_speed server wide; do \
		$(BIN)/python benchmarks/$$name.py; done

# The tests open the reports in a real browser, and check DICOM SR with DCMTK.
programs:
	@command -v chromium >/dev/null && command -v dsrdump >/dev/null || \
	{ $(AS_ROOT) apt-get update -qq && $(AS_ROOT) apt-get install -y -qq chromium dcmtk; } || \
	{ echo "Put chromium and DCMTK's dsrdump on the path, then run this again."; exit 1; }

# The tests' PACS. Installing Debian's package would start a service, so it is unpacked, and only its libraries installed.
$(ORTHANC): | $(READY)
	$(AS_ROOT) apt-get update -qq
	mkdir -p .venv/orthanc && cd .venv/orthanc && rm -f *.deb && apt-get download -qq orthanc orthanc-dicomweb
	$(AS_ROOT) apt-get satisfy -y -qq "$$(for deb in .venv/orthanc/*.deb; do dpkg-deb -f $$deb Depends; done | \
		tr , '\n' | grep -E '^ *(lib|zlib|tzdata)' | paste -sd ,)"
	dpkg-deb -x .venv/orthanc/orthanc-dicomweb_*.deb .venv/orthanc
	dpkg-deb -x .venv/orthanc/orthanc_*.deb .venv/orthanc

$(LABEL): $(READY)
	PIP_CONSTRAINT=constraints.txt $(BIN)/clinical-bundles install-label
	touch $@

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint constraints.txt --editable ".[dev]"
	touch $@
