void cudaSetup();
template <class T> void fill(T *);
int main() { int n; fill(&n); cudaSetup(); }
