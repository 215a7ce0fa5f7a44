struct Image { const textureReference *reference; };
int main() {}
