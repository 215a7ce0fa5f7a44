void launch() {}
