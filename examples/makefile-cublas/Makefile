NVCC ?= nvcc
NVCCFLAGS ?= -O2
LDLIBS = -lcublas

eigen: main.o power.o
	$(NVCC) $(NVCCFLAGS) $(GENCODE) -o $@ $^ $(LDLIBS)

%.o: %.cu power.h
	$(NVCC) $(NVCCFLAGS) $(GENCODE) -c -o $@ $<

check: eigen
	./eigen 8
	./eigen 500

clean:
	rm -f eigen *.o

.PHONY: check clean
